"""The `smemo` predictor: a social working memory with one future per read head."""
