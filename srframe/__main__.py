from srframe.cli.app import main

main()
