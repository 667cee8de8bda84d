"""ROI pooling: the maximum over each bin of a box, as in Fast R-CNN."""
