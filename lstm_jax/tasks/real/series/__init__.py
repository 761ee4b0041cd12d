"""Tables in time: forecasting, regression and anomaly detection, on one kind of window.

A `Reader` turns files into series, `Splits` divides their rows, and `Scalers` makes arrays of them.
`Windows` gathers batches from the arrays, and `Encoded` gives forecasts in the file's units again.
`Windowed` has the settings from which the three tasks build these.
"""
