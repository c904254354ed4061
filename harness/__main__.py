from rlparity.host.cli import main

main()
