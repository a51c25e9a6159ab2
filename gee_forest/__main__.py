from gee_forest.cli import main

main()
