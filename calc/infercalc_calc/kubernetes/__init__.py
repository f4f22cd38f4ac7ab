"""Kubernetes objects that start a plan's pools."""
