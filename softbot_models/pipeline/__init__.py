"""What each node decides, as plain classes that the live nodes and the offline replay share."""
