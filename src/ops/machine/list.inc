// Operators that plans use to skip rows.
