from sameid.cli import main

main()
