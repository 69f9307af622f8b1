// Operators on the tuned kernels: products, attention, normalisation, convolution.
