from tvmseg.cli import main

main()
