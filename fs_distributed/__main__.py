from fs_distributed.cli import main

main()
