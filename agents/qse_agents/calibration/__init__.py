"""Any agent on a real apparatus, and the log that every route to one keeps."""
