"""Plots of fitted models. Each function accepts Matplotlib axes as `ax`, and returns them."""

from deltarule.errors import require_extra

with require_extra("plot", "deltarule.plot"):
    from deltarule.plot.decision_regions import regions
    from deltarule.plot.hidden_layer import hidden
    from deltarule.plot.network_diagram import network
    from deltarule.plot.separability_certificate import certificate
    from deltarule.plot.training_history import curves, updates

__all__ = ["certificate", "curves", "hidden", "network", "regions", "updates"]
