// Operators on tensors of any type: elementwise, reductions, indexing, shapes, control flow.
