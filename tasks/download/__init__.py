"""Downloads of archives and photographs."""
