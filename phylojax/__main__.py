from phylojax.cli import main

main()
