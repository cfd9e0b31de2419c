"""The `keras-calgan` command. It imports Keras only once the arguments are known to be good."""
