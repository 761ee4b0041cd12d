"""Tables in time: forecasting, regression and anomaly detection, on one kind of window."""
