"""Questions about traced graphs and their fake tensors, which all later stages ask.

Nothing here changes a graph, or knows of Serried's own graphs.
"""
