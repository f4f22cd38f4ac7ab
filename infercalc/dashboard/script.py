"""What `infercalc dashboard` hands to Streamlit.

Streamlit puts this folder first on the import path, so no module in it may take the name of a
top-level package, such as `measure`.
"""

from infercalc.dashboard.frame import show

show()
