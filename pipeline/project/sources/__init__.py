"""What a model is made from: the files, modules and packages that its stages really read."""
