"""An interactive page for training small models. `server.py` serves the marimo app `app.py`."""
