"""The dashboard, for `streamlit run app.py`."""

from infercalc.dashboard.frame import show

show()
