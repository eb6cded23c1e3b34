"""Controllers that decide which products to show. Each scores the products, and the season takes the highest."""
