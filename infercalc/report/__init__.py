"""A plan as documents: a page or a workbook for its budget, and its Kubernetes manifests."""
