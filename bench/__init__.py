"""Times datumsync beside its peers on generated data, and checks that their outputs agree."""
