"""What classifying, segmenting and auditing all use."""
