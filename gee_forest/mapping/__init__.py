"""The engines' features joined, at the plots and over a region."""
