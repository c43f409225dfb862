"""Where two samples differ: columns, pairs, a region and rows."""
