"""MATLAB, HDF5 and .npz files: parse them into named arrays, then give each its role."""
