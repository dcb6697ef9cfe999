from gaterunner.cli import main

main()
