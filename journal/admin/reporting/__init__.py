"""What the post-mortem report and the console share: timelines, task trees and templates."""
