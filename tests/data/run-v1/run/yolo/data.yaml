train: images
val: images
names:
  0: "square"
