from opgap.cli import main

main()
