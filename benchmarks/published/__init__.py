"""The tasks of accuracy_published.py: functions of the data folder, the estimator's parameters, and `tune`."""
