"""The experiments of Da Rugna and Konik (2008), on any data in the DAVIS layout."""
