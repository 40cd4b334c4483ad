"""Pretrained sentence encoders, which training may ask and annotating never needs.

Their libraries are the extra `teacher`, so they are imported only once a teacher is opened.
"""
