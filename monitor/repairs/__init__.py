"""Ways to undo a break of the inputs, each fitted to rows and judged by one likelihood. None knows a kind of fault."""
