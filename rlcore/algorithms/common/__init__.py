"""What the algorithms of one family have in common. An algorithm holds one of these and adds its losses."""
