"""`python -m unfilled`."""

from unfilled.cli import main

if __name__ == "__main__":
    main()
