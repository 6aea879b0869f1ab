"""One module per entry of `main.COMMANDS`. Each defines a Click `command`."""
