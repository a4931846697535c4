from regrasp_node.cli import main

main()
