"""CSV and ARFF files: parse them into a Table, then give each column its role."""
