from bactrian.cli import main

main()
