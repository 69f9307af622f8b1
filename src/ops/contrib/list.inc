// Operators of other vendors' domains.
