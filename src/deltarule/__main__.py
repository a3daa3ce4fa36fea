from deltarule.cli.app import main

main()
