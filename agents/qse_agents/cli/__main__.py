from qse_agents.cli import main

main()
