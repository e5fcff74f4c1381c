"""Turns data that only Python's libraries read into files that Covey reads.

A result is a folder. Tables are 0.csv, 1.csv and so on, with commas. Arrays are 0.npy, 1.npy and so on, whose
names are the lines of names.txt; N-classes.txt may name an array's classes. Volumes are N.npy and N-mask.npy,
with N-axes.npy for how each was turned. A function's result has a folder for each split, whose folder.txt
says where any files that it names are.
"""
