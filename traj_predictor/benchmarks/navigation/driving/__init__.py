"""Episodes for a robot that is driven by velocity commands, with or without Nav2."""
