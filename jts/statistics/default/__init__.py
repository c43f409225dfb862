"""The default statistic: a fusion of many views of the data."""
