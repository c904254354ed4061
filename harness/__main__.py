from rlparity.host.cli.main import main

main()
