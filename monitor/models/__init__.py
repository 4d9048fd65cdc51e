"""Users' models, one file a library, behind one interface."""
